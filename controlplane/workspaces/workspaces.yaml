openapi: 3.0.3
info: {title: Workspaces, version: "2026-12-01"}
paths: {}
components:
  schemas:
    Properties:
      type: object
      additionalProperties: false
      required: [template]
      properties:
        template:
          description: A template of the same team and namespace.
          type: string
          pattern: "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"
        parameters:
          description: Values for the template's parameters.
          type: object
          maxProperties: 32
        repo: {description: The URL of a Git repository to clone., type: string, maxLength: 1024}
        ref: {description: The branch or tag to check out., type: string, maxLength: 255}
        image: {description: An image in place of the template's and the repository's., type: string, maxLength: 512}
        dotfiles: {description: The URL of a Git repository with the owner's settings or "none". It is remembered., type: string, maxLength: 1024}
        secrets:
          description: Those of the owner's secrets that the workspace gets as variables.
          type: array
          maxItems: 64
          uniqueItems: true
          items: {type: string, maxLength: 128}
        services:
          description: Shares of the template's services, and extra ports, by name.
          type: object
          maxProperties: 64
          additionalProperties: {$ref: "#/components/schemas/Service"}
        rdeAgent:
          description: The RDEAgent that was made for it, whose status has its addresses.
          type: string
          readOnly: true
    Service:
      type: object
      additionalProperties: false
      properties:
        port: {description: Required for an extra port., type: integer, minimum: 1, maximum: 65535}
        protocol: {description: For an extra port the default is HTTP. A share of built-in SSH must say SSH., type: string, enum: [HTTP, TCP, UDP, SSH]}
        rewriteHost: {description: For an extra HTTP port. The default is true., type: boolean}
        access: {description: The default is the template's or for an extra port owner., type: string, enum: [owner, authenticated, public]}
        sharedWith:
          description: Users, or groups as group:NAME, beside the template's.
          type: array
          maxItems: 256
          items: {type: string, maxLength: 254}
