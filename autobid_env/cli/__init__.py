"""The `autobid` command, with one module per subcommand."""
