"""When and how recorded work runs: program caches, budgets and errors that depend on values."""
