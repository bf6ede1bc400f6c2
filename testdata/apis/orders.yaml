openapi: 3.0.3
info: {title: Orders, version: "1", description: Customer orders}
paths:
  /orders:
    post:
      operationId: createOrder
      summary: Place an order
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Order"}
      responses: {"201": {description: Placed}}
  /orders/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {oneOf: [{type: string}, {type: integer, format: int64}]}}
    get:
      operationId: getOrder
      summary: Look up an order
      parameters:
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: X-Note, in: header, schema: {type: string}}
      responses: {"200": {description: The order}}
    delete:
      summary: Cancel an order
      responses: {"204": {description: Cancelled}}
components:
  schemas:
    Order:
      type: object
      required: [id, total]
      properties:
        id: {type: string, readOnly: true}
        total: {type: integer, format: int64}
        replaces: {$ref: "#/components/schemas/Order"}
