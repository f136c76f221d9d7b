"""The doctor, which tests on a real database each assumption that exact counts depend on."""
