"""The operators that keep PyTorch's kernels, by their names without a trailing underscore. So do all views."""

from __future__ import annotations

# They make, move, compare or round numbers, for which there is one right answer.
EXACT = frozenset(
    """
    empty empty_like empty_permuted empty_strided new_empty new_empty_strided zeros zeros_like new_zeros ones ones_like
    new_ones full full_like new_full scalar_tensor eye fill zero _efficientzerotensor
    copy _to_copy clone lift lift_fresh_copy _pin_memory _unsafe_view unsafe_split unsafe_split_with_sizes
    cat stack repeat repeat_interleave flip roll rot90 tril triu diag_embed block_diag constant_pad_nd pixel_shuffle
    index _unsafe_index index_select gather take embedding masked_select masked_fill masked_scatter index_fill index_copy where
    select_scatter slice_scatter diagonal_scatter select_backward slice_backward diagonal_backward masked_scatter_backward
    eq ne lt le gt ge equal isnan isinf isneginf isposinf signbit bucketize searchsorted nonzero count_nonzero
    any all logical_and logical_or logical_xor logical_not
    neg sign copysign floor ceil trunc frexp nan_to_num threshold_backward hardtanh_backward
    """.split()  # noqa: SIM905
)

# They give no numbers, or only hand a call on to operators that are judged themselves.
TRANSPARENT = frozenset(
    """
    resize resize_as _resize_output set record_stream is_pinned is_set_to is_same_size _has_same_storage_numel
    _local_scalar_dense _assert_async _assert_scalar _assert_tensor_metadata _is_all_true _is_any_true sparse_dim dense_dim
    as_strided squeeze unsqueeze t transpose detach shallow_copy_data allclose
    rsub linear softmax log_softmax index_put _unsafe_index_put
    """.split()  # noqa: SIM905
)
