"""Times every command that ends by itself, and the library, on inputs of many shapes."""
