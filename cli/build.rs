fn main() {
    // The demo embeds this folder.
    println!("cargo::rerun-if-changed=../fleet-repo-example");
}
