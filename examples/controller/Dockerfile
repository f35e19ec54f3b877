# From the root of a clone: docker build -f examples/controller/Dockerfile -t databases:1 .

FROM python:3.13-slim AS stubs
COPY examples/controller/requirements*.txt ./
RUN pip install -r requirements-dev.txt
COPY proto/warren/core proto/warren/core
RUN mkdir /app && python -m grpc_tools.protoc -Iproto --python_out=/app --grpc_python_out=/app proto/warren/core/v1/*.proto

FROM python:3.13-slim
COPY examples/controller/requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY --from=stubs /app /app
COPY examples/controller/controller.py examples/controller/databases.yaml /app/
USER 65532:65532
ENTRYPOINT ["python", "/app/controller.py"]
