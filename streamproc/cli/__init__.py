"""The command line. Each command is a module with its `Options` and a `main` that calls the library."""
