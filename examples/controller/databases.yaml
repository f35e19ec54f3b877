openapi: 3.0.3
info: {title: Databases, version: "2027-01-15"}
paths: {}
components:
  schemas:
    Properties:
      type: object
      additionalProperties: false
      required: [workspace]
      properties:
        workspace:
          description: The owner's workspace with which this is deleted.
          type: string
          pattern: "^[a-z0-9-]{1,63}$"
        sizeMB: {type: integer, minimum: 1, maximum: 1024, default: 16}
        schema:
          description: SQL that is run after each change, and so must be safe to run again.
          type: string
          pattern: "^[^\\x00]*$"
          default: ""
        bytes: {description: Its size after the last change., type: integer, readOnly: true}
    query:
      type: object
      additionalProperties: false
      required: [sql]
      properties:
        sql: {description: One statement. At most 100 rows are returned., type: string, pattern: "^[^\\x00]*$"}
        arguments: {type: array, default: [], items: {type: string}}
