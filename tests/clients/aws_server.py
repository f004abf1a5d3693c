"""moto on loopback, with authentication on. It prints its URL and a user's keys, and ends with its stdin.

Each request to assume a role goes to `aws.jsonl`, with its answer. With the argument `open` it checks
nothing, since it takes no unsigned request otherwise, and that is what a web identity sends.
"""

import json
import logging
import sys
import threading

import boto3
from moto import settings
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

moto = DomainDispatcherApplication(create_backend_app)


def journalled(environ, start_response):
    request = Request(environ, shallow=True)
    if request.path != "/" or request.method != "POST":
        return moto(environ, start_response)
    copy = Request(environ)
    body = copy.get_data()
    environ["wsgi.input"] = copy._get_stream_for_parsing()
    response = Response.from_app(moto, environ)
    with open("aws.jsonl", "a") as journal:
        if b"Action=AssumeRole" in body:
            print(json.dumps({**copy.form, "answer": response.get_data(as_text=True)}), file=journal)
    return response(environ, start_response)


def allowing(**statement):
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, journalled, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.port}"
admin = boto3.Session("set", "up", region_name="us-east-1")
iam = admin.client("iam", endpoint_url=url)
user = iam.create_user(UserName="operator")["User"]["Arn"]
iam.put_user_policy(
    UserName="operator", PolicyName="p", PolicyDocument=allowing(Action="sts:*", Resource="*")
)
iam.create_role(
    RoleName="agent", AssumeRolePolicyDocument=allowing(Action="sts:AssumeRole", Principal={"AWS": user})
)
iam.put_role_policy(
    RoleName="agent", PolicyName="p", PolicyDocument=allowing(Action=["s3:*", "iam:List*"], Resource="*")
)
keys = iam.create_access_key(UserName="operator")["AccessKey"]
admin.client("s3", endpoint_url=url).create_bucket(Bucket="reports")
if sys.argv[1:] != ["open"]:
    settings.INITIAL_NO_AUTH_ACTION_COUNT = 0
print(json.dumps({"url": url, "id": keys["AccessKeyId"], "secret": keys["SecretAccessKey"]}), flush=True)
sys.stdin.read()
