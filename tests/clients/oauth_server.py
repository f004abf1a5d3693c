"""An authorization server and an API on Authlib, on loopback. It prints its URL, and ends with its stdin.

Authlib has no grant for RFC 8693, so that one is written here on its base class. The tokens that it has
issued are in `tokens.jsonl`. The argument is their life in seconds.
"""

import json
import logging
import os
import sys
import threading
import time
from pathlib import Path

from authlib.integrations.flask_oauth2 import AuthorizationServer, ResourceProtector, current_token
from authlib.oauth2.rfc6749 import ClientMixin, InvalidGrantError, OAuth2Response, TokenMixin, grants
from authlib.oauth2.rfc6750 import BearerTokenValidator
from authlib.oauth2.rfc7009 import RevocationEndpoint
from flask import Flask, request
from werkzeug.serving import make_server

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
LIFE = int(sys.argv[1])
tokens = {}


class Client(ClientMixin):
    def __init__(self, name, secret, always=""):
        self.name, self.secret, self.always = name, secret, always

    def get_client_id(self):
        return self.name

    def check_client_secret(self, secret):
        return secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return method == ("client_secret_basic" if self.secret else "none")

    def check_grant_type(self, grant_type):
        return grant_type == ("client_credentials" if self.secret else EXCHANGE)

    def get_allowed_scope(self, scope):
        return self.always or scope or "read"


class Token(TokenMixin):
    def __init__(self, fields, client):
        self.fields, self.client, self.ends, self.revoked = fields, client, time.time() + LIFE, False

    def check_client(self, client):
        return client is self.client

    def get_scope(self):
        return self.fields.get("scope")

    def is_expired(self):
        return time.time() > self.ends

    def is_revoked(self):
        return self.revoked


class Exchange(grants.BaseGrant, grants.TokenEndpointMixin):
    GRANT_TYPE = EXCHANGE
    TOKEN_ENDPOINT_AUTH_METHODS = ("none",)

    def validate_token_request(self):
        self.request.client = self.authenticate_token_endpoint_client()
        given = self.request.form["subject_token"], self.request.form["subject_token_type"]
        if given != (Path("expected-identity").read_text(), "urn:ietf:params:oauth:token-type:jwt"):
            raise InvalidGrantError(f"nobody is {given[0]}")

    def create_token_response(self):
        token = self.generate_token(scope=self.request.payload.scope, include_refresh_token=False)
        self.save_token(token)
        return OAuth2Response(200, {**token, "issued_token_type": self.request.form["requested_token_type"]})


class Revocation(RevocationEndpoint):
    CLIENT_AUTH_METHODS = ("client_secret_basic", "none")

    def query_token(self, token_string, token_type_hint):
        return tokens.get(token_string)

    def revoke_token(self, token, request):
        token.revoked = True
        publish()


class Validator(BearerTokenValidator):
    def authenticate_token(self, token_string):
        return tokens.get(token_string)


def save(fields, request):
    tokens[fields["access_token"]] = Token(fields, request.client)
    publish()


def publish():
    with publishing:
        lines = (
            json.dumps({**token.fields, "revoked": token.revoked}) + "\n" for token in list(tokens.values())
        )
        Path("tokens.jsonl").write_text("".join(lines))


os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"
publishing = threading.Lock()
clients = {
    "agent": Client("agent", "client-s3cr3t"),
    "generous": Client("generous", "client-s3cr3t", always="read write"),
    "workload": Client("workload", None),
}
app = Flask(__name__)
app.config["OAUTH2_TOKEN_EXPIRES_IN"] = {"client_credentials": LIFE, EXCHANGE: LIFE}
issuer, guard = AuthorizationServer(app, clients.get, save), ResourceProtector()
issuer.register_grant(grants.ClientCredentialsGrant)
issuer.register_grant(Exchange)
issuer.register_endpoint(Revocation)
guard.register_token_validator(Validator())


@app.post("/token")
def issue():
    return issuer.create_token_response()


@app.post("/revoke")
def revoke():
    return ("", 500) if Path("down").exists() else issuer.create_endpoint_response("revocation")


@app.get("/api/<scope>")
def api(scope):
    with guard.acquire([scope]):
        return current_token.get_scope()


@app.get("/api/echo")
def echo():
    return request.headers["Authorization"]


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, app, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
publish()
print(json.dumps({"url": f"http://127.0.0.1:{server.port}"}), flush=True)
sys.stdin.read()
