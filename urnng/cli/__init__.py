"""The `urnng` command. This package only parses arguments, calls the library and prints."""
