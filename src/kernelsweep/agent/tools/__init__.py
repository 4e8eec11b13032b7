"""The tools. They run the stages that give the final score, through the same executor."""
