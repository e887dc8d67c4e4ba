"""Small, unchanged `transformers` models with seeded weights, and what the tests compute with them."""

import hashlib

import torch
import transformers

SIZES = {
    "vocab_size": 300,
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 80,
}
LIMITS = {"max_position_embeddings": 640, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
FAMILIES = {
    "llama": ("LlamaForCausalLM", {**SIZES, "num_key_value_heads": 1}),
    "gpt2": ("GPT2LMHeadModel", {"vocab_size": 300, "n_embd": 48, "n_layer": 2, "n_head": 3}),
    "bert": ("BertForMaskedLM", SIZES),
    "gemma": ("GemmaForCausalLM", {**SIZES, "num_key_value_heads": 3, "head_dim": 16}),
}


def saved(family, folder):
    """The weights come from integers, since normal random numbers differ between CPUs."""
    name, sizes = FAMILIES[family]
    kind, generator = getattr(transformers, name), torch.Generator().manual_seed(0)
    model = kind(kind.config_class(**sizes, **LIMITS))
    for own, parameter in model.named_parameters():
        is_gain = parameter.ndim == 1 and own.endswith("weight")
        parameter.data = torch.randint(-1000, 1000, parameter.shape, generator=generator) / 8192 + is_gain
    model.save_pretrained(folder)
    return folder


def loaded(family, folder, dtype, device="cpu"):
    return getattr(transformers, FAMILIES[family][0]).from_pretrained(folder, dtype=dtype).to(device)


def tokens(rows, length, device="cpu"):
    return torch.randint(2, 300, (rows, length), generator=torch.Generator().manual_seed(1)).to(device)


def digest(tensors):
    return hashlib.sha256(
        b"".join(each.detach().cpu().flatten().view(torch.uint8).numpy().tobytes() for each in tensors)
    ).hexdigest()


def trained(model, steps=10):
    """The weights after some steps of AdamW with clipping. The model stays in evaluation mode, which has no dropout."""
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2, weight_decay=0.1)
    for batch in tokens(4 * steps, 70, model.device).chunk(steps):
        model(batch, labels=batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    return list(model.parameters())


def outcome(family, folder, dtype, device="cpu"):
    """A digest of the logits of a long sequence, and of the weights after training."""
    model = loaded(family, folder, dtype, device)
    return digest([model(tokens(1, 530, device)).logits]), digest(trained(model))
