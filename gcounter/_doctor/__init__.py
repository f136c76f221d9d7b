"""`doctor`: trying, on the real database, each assumption that exact counts rest on."""
