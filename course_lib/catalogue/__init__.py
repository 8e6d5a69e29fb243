"""Which lessons there are, and what each one's folder holds."""
