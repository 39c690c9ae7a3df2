static_resources:
  listeners:
    - address:
        socket_address: {address: 127.0.0.1, port_value: 8000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: edge
                use_remote_address: true
                normalize_path: true
                merge_slashes: true
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match:
                            safe_regex: {regex: "(?i).*(/|%2f|%5c)login([/;%].*)?"}
                            headers: [{name: ":method", string_match: {exact: POST}}]
                          route:
                            cluster: app
                            rate_limits:
                              - actions:
                                  - generic_key: {descriptor_key: path, descriptor_value: /login}
                                  - remote_address: {}
                        - match: {prefix: /}
                          route:
                            cluster: app
                            rate_limits:
                              - actions:
                                  - remote_address: {}
                http_filters:
                  # If the application sends these headers too, its own stand.
                  - name: envoy.filters.http.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                      mutations:
                        response_mutations:
                          - append:
                              header: {key: x-ratelimit-limit, value: "%RESP(x-ratelimit-limit)%"}
                              append_action: OVERWRITE_IF_EXISTS
                          - append:
                              header: {key: x-ratelimit-remaining, value: "%RESP(x-ratelimit-remaining)%"}
                              append_action: OVERWRITE_IF_EXISTS
                          - append:
                              header: {key: x-ratelimit-reset, value: "%RESP(x-ratelimit-reset)%"}
                              append_action: OVERWRITE_IF_EXISTS
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: edge
                      timeout: 5s
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: weir}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: weir
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      circuit_breakers:
        thresholds: [{max_requests: 100000, max_pending_requests: 100000}]
      load_assignment:
        cluster_name: weir
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3000}}}
