"""From source to a runnable program: frontend -> ssa -> inference -> typed -> assembly."""
