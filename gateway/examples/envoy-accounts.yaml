# Plans, open requests, tokens and failed logins, for the rules in accounts/rules.yaml.
# Put the keys that sign your users' tokens into jwks.json.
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
                path_with_escaped_slashes_action: UNESCAPE_AND_REDIRECT
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match:
                            safe_regex: {regex: "(?i)/login/?(;.*)?"}
                            headers: [{name: ":method", string_match: {exact: POST}}]
                          route: {cluster: app}
                          typed_per_filter_config:
                            envoy.filters.http.ratelimit:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                              rate_limits:
                                - actions:
                                    - generic_key: {descriptor_key: job, descriptor_value: login}
                                    - remote_address: {}
                                    - request_headers: {header_name: x-request-id, descriptor_key: weir.hold}
                                - actions:
                                    - generic_key: {descriptor_key: job, descriptor_value: login}
                                    - remote_address: {}
                                    - request_headers: {header_name: x-request-id, descriptor_key: weir.settle}
                                  hits_addend: {format: "%CEL(response.code >= 200 && response.code < 400 ? 0 : 1)%"}
                                  apply_on_stream_done: true
                        - match: {prefix: /v1, case_sensitive: false}
                          route: {cluster: app, timeout: 240s}
                          # Envoy can't read the tokens from a compressed answer.
                          request_headers_to_remove: [accept-encoding]
                          typed_per_filter_config:
                            envoy.filters.http.json_to_metadata:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                            envoy.filters.http.ratelimit:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                              rate_limits:
                                - actions:
                                    - generic_key: {descriptor_key: job, descriptor_value: tokens}
                                    - metadata:
                                        descriptor_key: user
                                        metadata_key: {key: envoy.filters.http.jwt_authn, path: [{key: claims}, {key: sub}]}
                                    - request_headers: {header_name: x-request-id, descriptor_key: weir.hold}
                                  hits_addend: {number: 900}
                                - actions:
                                    - generic_key: {descriptor_key: job, descriptor_value: tokens}
                                    - metadata:
                                        descriptor_key: user
                                        metadata_key: {key: envoy.filters.http.jwt_authn, path: [{key: claims}, {key: sub}]}
                                    - request_headers: {header_name: x-request-id, descriptor_key: weir.settle}
                                  hits_addend: {format: "%DYNAMIC_METADATA(usage:tokens)%"}
                                  apply_on_stream_done: true
                        - match: {prefix: /}
                          route: {cluster: app, timeout: 240s}
                          typed_per_filter_config:
                            free-slots:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                              rate_limits:
                                - actions:
                                    - generic_key: {descriptor_key: job, descriptor_value: open}
                                    - metadata:
                                        descriptor_key: user
                                        metadata_key: {key: envoy.filters.http.jwt_authn, path: [{key: claims}, {key: sub}]}
                                    - request_headers: {header_name: x-request-id, descriptor_key: weir.settle}
                                  apply_on_stream_done: true
                            envoy.filters.http.ratelimit:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                              rate_limits:
                                - actions:
                                    - generic_key: {descriptor_key: job, descriptor_value: open}
                                    - metadata:
                                        descriptor_key: user
                                        metadata_key: {key: envoy.filters.http.jwt_authn, path: [{key: claims}, {key: sub}]}
                                    - request_headers: {header_name: x-request-id, descriptor_key: weir.hold}
                                - actions:
                                    - metadata:
                                        descriptor_key: plan
                                        default_value: free
                                        metadata_key: {key: envoy.filters.http.jwt_authn, path: [{key: claims}, {key: plan}]}
                                    - metadata:
                                        descriptor_key: user
                                        metadata_key: {key: envoy.filters.http.jwt_authn, path: [{key: claims}, {key: sub}]}
                http_filters:
                  - name: envoy.filters.http.jwt_authn
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
                      providers:
                        accounts:
                          local_jwks: {filename: jwks.json}
                          payload_in_metadata: claims
                          forward: true
                      rules:
                        - match: {path: /login}
                        - match: {prefix: /}
                          requires: {provider_name: accounts}
                  - name: envoy.filters.http.json_to_metadata
                    # It buffers each response, so only the route that needs it switches it on.
                    disabled: true
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.json_to_metadata.v3.JsonToMetadata
                      response_rules:
                        rules:
                          - selectors: [{key: usage}, {key: total_tokens}]
                            on_present: {metadata_namespace: usage, key: tokens, type: NUMBER}
                  # A filter sends no settle if the caller hangs up during its own call.
                  - name: free-slots
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: accounts
                      timeout: 5s
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: weir}
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: accounts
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
