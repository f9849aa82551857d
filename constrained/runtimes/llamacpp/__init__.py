"""All that is peculiar to llama-cpp-python."""
