routes:
  - name: visitors
    except: {path: /health}
    by: [address]
    limit: 600/m
  - name: login
    match: {methods: [POST], path: /login}
    by: [address]
    limit: sliding 5/15m lockout=1m..1h
  - name: api
    match: {path: /api/*}
    by: [secret:x-api-key]
    limit: 10/s and calendar 100000/month
  - name: banned
    match: {addresses: [198.51.100.0/24]}
    limit: total 0
