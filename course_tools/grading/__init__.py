"""`course grade`: from submissions to marks. Start reading at `command.grade`."""
