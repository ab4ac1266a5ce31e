# What docs/openapi.swagger.json says beyond the methods.
openapiOptions:
  file:
    - file: lacuna/v1/admin.proto
      option:
        info:
          title: Lacuna
          version: v1
          description: >-
            The gRPC methods as JSON. A streamed response is one object a line.
            docs/http.md also has the routes with raw bodies, and payload_json.
        securityDefinitions:
          security:
            bearer: {type: TYPE_API_KEY, in: IN_HEADER, name: Authorization, description: "Bearer TOKEN"}
        security:
          - securityRequirement: {bearer: {}}
