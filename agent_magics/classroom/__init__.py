"""`agent-magics serve`: lends a teacher's models to a class, within each student's allowance."""
