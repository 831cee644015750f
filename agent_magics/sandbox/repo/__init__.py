"""A repository of the user's: which files are copied, how the copy differs, and writing those changes back."""
