"""What `./dev` and the tests need to build, run and check the tracer."""
