"""Runs a server that listens on ./socket, and prints its process ID. Then it obeys the lines of
tests/real/hosts/main.c: "begin" leaves requests half sent, and "finish" prints a checksum of each
reply. Meanwhile a thread sends a request without pause, and ends the host at a wrong reply."""
import contextlib, os, shutil, socket, subprocess, sys, tempfile, threading, time, zlib


def connect(start=b""):
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(120)
    link.connect("socket")
    link.sendall(start)
    return link


def finish(link, rest, normalise):
    with link:
        link.sendall(rest)
        reply = b"".join(iter(lambda: link.recv(65536), b""))
    assert reply, rest
    return normalise(reply)


def keep_asking(server, request, expected, normalise):
    with contextlib.suppress(OSError, AssertionError):
        while finish(connect(), request, normalise) == expected:
            time.sleep(0.005)
    server.kill()


def obey(server, preparation, requests, steady, normalise):
    while True:
        assert server.poll() is None, "the server did not start"
        try:
            expected = finish(connect(), steady, normalise)
            break
        except OSError:
            time.sleep(0.02)
    threading.Thread(target=keep_asking, args=(server, steady, expected, normalise), daemon=True).start()
    print(server.pid, flush=True)
    for line in sys.stdin:
        if line == "begin\n":
            for request in preparation:
                finish(connect(), request, normalise)
            links = [connect(request[:4]) for request in requests]
        else:
            for link, request in zip(links, requests):
                reply = finish(link, request[4:], normalise)
                print(reply, file=sys.stderr)
                print("%08x" % zlib.crc32(reply), end=" ")
        print(".", flush=True)


def run(program, options, preparation, requests, steady, files={}, address=None, normalise=bytes):
    """Each request must make the server close the connection. `address` is another name for the
    socket, and `normalise` takes what is random out of a reply."""
    path = os.path.abspath(sys.argv[1]) + "/" + program
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if address:
            os.symlink(address, "socket")
            if os.geteuid() == 0:
                shutil.chown(scratch, "nobody")
        for name, text in files.items():
            with open(name, "w") as file:
                file.write(text.replace("@DIRECTORY@", scratch))
        server = subprocess.Popen([path, *options], stdout=sys.stderr)
        try:
            obey(server, preparation, requests, steady, normalise)
        finally:
            server.kill()
