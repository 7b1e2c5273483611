//! Prints the label of each kernel symbol on standard input.

fn main() -> std::io::Result<()> {
    for symbol in std::io::stdin().lines() {
        println!("{}", rocsys_platform::names::short_kernel_name(&symbol?));
    }
    Ok(())
}
