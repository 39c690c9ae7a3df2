http:
  middlewares:
    weir:
      forwardAuth:
        address: http://127.0.0.1:8080/auth
        trustForwardHeader: false
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [weir]
      service: app
  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
