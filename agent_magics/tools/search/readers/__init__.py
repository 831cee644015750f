"""One reader for each kind of file. A reader keeps the meaning of a file, or says what it left out."""
