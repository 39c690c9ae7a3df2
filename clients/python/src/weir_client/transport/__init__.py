"""Getting a command to the right server, once.

This uses redis-py's connections and parser, but not its clients or pools. Its clients resend a
command whose reply was lost, which would charge it twice. Its pools report a wait for a free
connection as a failure of the server, and keep idle connections after one has proved dead.

Only the server's silence is an outage. So calls have no deadline on the clock, which a slow
process would miss by itself. They have `patience`: the seconds for which the process listens
in vain.
"""
