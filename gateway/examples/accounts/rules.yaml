domain: accounts
descriptors:
  - key: plan
    descriptors:
      - key: user
        rate_limit: {name: free, limit: 60/h}
  - key: plan
    value: pro
    descriptors:
      - key: user
        rate_limit: {name: pro, limit: 6000/h}
  - key: job
    value: open
    descriptors:
      - key: user
        rate_limit: {name: open, limit: concurrent 3, hold_for: 5m}
  - key: job
    value: tokens
    descriptors:
      - key: user
        rate_limit: {name: tokens, limit: 1000/m}
  - key: job
    value: login
    descriptors:
      - key: remote_address
        rate_limit: {name: failed-logins, limit: sliding 5/15m lockout=1m..1h}
