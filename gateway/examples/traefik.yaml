http:
  middlewares:
    weir:
      chain:
        middlewares: [weir-clean, weir-ask]
    # Through a balancer, a caller could send these to pose as another request.
    weir-clean:
      headers:
        customRequestHeaders:
          X-Forwarded-Method: ""
          X-Forwarded-Host: ""
          X-Forwarded-Uri: ""
    weir-ask:
      forwardAuth:
        address: http://127.0.0.1:8080/auth
        trustForwardHeader: true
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
