import os, subprocess, sys, zipfile

def show(*args, stdin="", **variables):
    done = subprocess.run([sys.executable, *args], input=stdin, capture_output=True, text=True, env=variables)
    text = f"{done.returncode} {done.stdout!r} {done.stderr!r}"
    print(text.replace(sys.executable, "python").replace(os.getcwd(), "CWD"))

def write(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(text)

WHERE = "import sys; print(__name__, globals().get('__file__'), sys.argv, sys.path[0])"
for path in "app/script.py", "app/__main__.py", "-odd.py":
    write(path, WHERE)
with zipfile.ZipFile("app.zip", "w") as archive:
    archive.writestr("__main__.py", WHERE)
os.symlink("app/script.py", "link.py")
for args in ["-c", WHERE], ["app/script.py"], ["link.py"], ["app"], ["app.zip"], ["-Bm", "app"], ["-mapp.script"], ["--", "-odd.py"], ["-"]:
    show(*args, "-u", "x", stdin=WHERE)
show(stdin=WHERE)
show("-uc", "import sys; print(sys.orig_argv[1:2], sys.stdout.write_through, input())", stdin="line\n")
show("-c", "\n    if True:\n        print('indented')")
show("-m", "json.tool", stdin='{"a":1}')
show("-m", "base64", stdin="hi")
show("-m", "tokenize", stdin="x")

for args in ["absent.py"], ["-Z"], ["--absent"], ["-c"], ["-c", "def f(): 1 / 0\nf()"], ["-c", "if x"], ["-c", "exit(300)"], ["-c", "exec('1 / 0')"]:
    show(*args)
show(stdin="print(1)\n1 / 0")
write("broken.py", "import json\nraise KeyError(json.__name__)")
show("broken.py")
show("-c", "import sys; del sys.modules['__main__']; print(1)")
write("empty/other.py", "")
show("empty")
print(subprocess.check_output([sys.executable, "-V"])[:12], subprocess.check_output([sys.executable, "--version"])[:12])

write("lib/checked.py", "'''doc'''\nassert False")
OPTIMIZED = "import checked, sys; exec('assert 0'); print(__debug__, checked.__doc__, sys.flags.optimize)"
show("-O", "-c", OPTIMIZED, PYTHONPATH="lib")
show("-BOO", "-c", OPTIMIZED, PYTHONPATH="lib")
show("-c", OPTIMIZED, PYTHONPATH="lib", PYTHONOPTIMIZE="1")
FLAGS = "import sys; f = sys.flags; print(f.isolated, f.ignore_environment, f.safe_path, f.no_user_site, f.no_site, f.quiet, f.dont_write_bytecode, '' in sys.path, any(p.endswith('/extra') for p in sys.path))"
for flags in "-u", "-E", "-I", "-P", "-sSqB":
    show(flags, "-c", FLAGS, PYTHONPATH="extra")
show("-c", "import sys; print(sys.stdout.write_through, sys.flags.dont_write_bytecode)", PYTHONUNBUFFERED="1", PYTHONDONTWRITEBYTECODE="1")
WARN = "import sys, warnings; print(sys.warnoptions); warnings.warn('w')"
show("-Wignore", "-c", WARN)
show("-c", WARN, PYTHONWARNINGS="ignore,error")
show("-W", "bogus", "-c", "pass")
show("-bb", "-c", "str(b'')")
show("-X", "dev", "-Xown=1", "-X", "int_max_str_digits=700", "-c", "import sys; print(sys._xoptions, sys.flags.dev_mode, sys.get_int_max_str_digits(), sys.warnoptions)")
show("-c", "print('é')", PYTHONIOENCODING="ascii:backslashreplace")
write("skipped.py", "not Python\nprint('second')")
show("-x", "skipped.py")

write("requests/__init__.py", "from . import adapters")
write("requests/adapters.py", "OWN = True")
show("-c", "import requests.adapters; print(requests.adapters.OWN)")
