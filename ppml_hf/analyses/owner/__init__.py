"""What every site does with a round of questions."""
