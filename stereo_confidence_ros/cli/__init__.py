"""The `stereo-confidence` command. Each subcommand is a dataclass that imports its work only when it runs."""
