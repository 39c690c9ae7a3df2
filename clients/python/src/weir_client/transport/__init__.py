"""Getting a command to the right server, once, within a deadline.

This uses redis-py's connections but not its clients. Those resend a command whose reply was lost,
which would charge it twice, and put no bound on a call's total time.
"""
