"""`course mutate`: spoils each solution in many small ways, to find the mistakes that its check lets through."""
