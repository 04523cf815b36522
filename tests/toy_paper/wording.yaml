answers: The model answers {{ answers | join(", ") }}.
