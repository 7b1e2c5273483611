//! Prints `docs/settings.md`.

fn main() {
    print!("{}", rocsys_settings::manual());
}
