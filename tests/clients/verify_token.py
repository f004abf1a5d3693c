"""A service's view of `wasmhost token serve`: usage is ORIGIN JWT [SECRET]."""

import json
import sys
import urllib.error
import urllib.parse
import urllib.request

import jwt

origin, token, *secret = sys.argv[1:]
key = jwt.PyJWKClient(f"{origin}/.well-known/jwks.json").get_signing_key_from_jwt(token)
claims = jwt.decode(token, key, algorithms=["ES256"], audience="orders", issuer="wasmhost")
request = urllib.request.Request(
    f"{origin}/introspect",
    urllib.parse.urlencode({"token": token}).encode(),
    {"Authorization": f"Bearer {secret[0]}"} if secret else {},
)
try:
    introspection = json.load(urllib.request.urlopen(request))
except urllib.error.HTTPError as error:
    introspection = error.code
print(json.dumps({"claims": claims, "introspection": introspection}))
