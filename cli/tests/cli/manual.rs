use crate::support::{Folder, f32s, f64s, mtx, npy, safetensors};

#[test]
fn the_manuals_commands_run() {
    let folder = Folder::new();
    folder.write("model.safetensors", &safetensors(&[("model.embed_tokens.weight", "F32", &[2, 2], &f32s(&[1.; 4]))]));
    folder.write("images.npy", &npy("'<f4'", "(1, 3, 2, 2)", false, &f32s(&[1.; 12])));
    folder.write("A.mtx", &mtx("coordinate real general\n2 3 1\n1 1 5"));
    folder.write("x.npy", &npy("'<f8'", "(2,)", false, &f64s(&[1., 2.])));
    for (sample, name) in [("compressed.npz", "arrays.npz"), ("coordinate.mtx.gz", "A.mtx.gz")] {
        folder.copy_sample(sample);
        std::fs::rename(folder.path(sample), folder.path(name)).unwrap();
    }
    let commands = include_str!("../../../docs/cli.md").lines().filter_map(|line| line.strip_prefix("foldsmith "));
    let printed: Vec<_> = commands.map(|command| folder.text(command.split('#').next().unwrap().trim())).collect();
    assert!(printed.len() >= 5 && folder.path("norms.npy").exists() && folder.path("y.npy").exists());
}
