import bz2, compression.zstd, ctypes, ctypes.util, ctypes.wintypes, curses, curses.ascii, curses.textpad, fcntl, getpass, grp
import lzma, multiprocessing.connection, multiprocessing.shared_memory, multiprocessing.synchronize, os, pathlib, pty, pwd
import readline, resource, tarfile, termios, tty, venv
import ftplib, importlib.metadata, syslog, urllib3.util

print(urllib3.util.create_urllib3_context().check_hostname, importlib.metadata.version("requests")[:2])
print(list(importlib.metadata.entry_points(group="absent")))
print(ctypes.sizeof(ctypes.c_int16 * 3), ctypes.c_int32(2**31).value, ctypes.c_uint8(-1), ctypes.c_float(0.1).value)
class Point(ctypes.Structure):
    _fields_ = [("x", ctypes.c_int), ("next", ctypes.POINTER(ctypes.c_char_p))]
try: ctypes.CDLL("libabsent.so")
except OSError: print("no library")

open("mine", "w").write("not an archive " * 99)
me = pwd.getpwuid(os.getuid())
print(pathlib.Path("mine").owner() == me.pw_name, pathlib.Path("mine").group() == grp.getgrgid(os.getgid()).gr_name)
print(os.path.expanduser(f"~{me.pw_name}") == me.pw_dir, bool(getpass.getuser()))
try: tarfile.open("mine")
except tarfile.ReadError: print("no archive")
try: tty.setraw(0)
except termios.error: print("no terminal")
readline.add_history("one"); readline.set_completer(print); readline.parse_and_bind("tab: complete")
print(readline.get_history_item(1), readline.get_completer() is print)
print(resource.getrusage(resource.RUSAGE_SELF).ru_utime > 0, len(resource.getrlimit(resource.RLIMIT_NOFILE)))
