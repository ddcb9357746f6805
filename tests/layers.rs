//! Each module of the crate imports only from those that `lib.rs` lists before it.

use std::fs;
use std::path::{Path, PathBuf};

fn files_of(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_of(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn no_module_names_a_later_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared =
        root.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    let modules: Vec<&str> = declared.map(|name| name.trim_end_matches(';')).collect();
    assert!(modules.len() > 10);
    for (index, module) in modules.iter().enumerate() {
        for file in files_of(&source.join(module)) {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]").next().unwrap();
            for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
                let named = modules[index + 1..]
                    .iter()
                    .find(|later| line.contains(&format!("crate::{later}::")));
                assert_eq!(named, None, "{file:?}: {line}");
            }
        }
    }
}
