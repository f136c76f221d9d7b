"""Reading aggregates: their groups, and the questions that a group answers."""
