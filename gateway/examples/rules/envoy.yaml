domain: edge
descriptors:
  - key: remote_address
    rate_limit:
      name: visitors
      unit: minute
      requests_per_unit: 600
  - key: path
    value: /login
    descriptors:
      - key: remote_address
        rate_limit:
          name: login
          limit: sliding 5/15m lockout=1m..1h
