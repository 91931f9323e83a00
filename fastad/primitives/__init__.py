"""The primitives: one record each, with its type rule, evaluation and derivative."""
