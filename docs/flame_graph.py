"""Makes flame-graph.png again, from a real profile of a web service in Python.

    python3 docs/flame_graph.py [TSCRIPT]

It needs root and Chromium."""
import os
import pathlib
import subprocess
import sys
import tempfile

DOCS = pathlib.Path(__file__).resolve().parent
PROGRAM = """\
import json, sqlite3, threading, urllib.request, wsgiref.simple_server as web
def load_orders():
    return [dict(zip(("id", "price"), row)) for row in database.execute("select * from orders order by price")]
def add_tax(orders):
    for order in orders:
        order["total"] = round(order["price"] * 1.2, 2)
def list_orders(request, respond):
    orders = load_orders()
    add_tax(orders)
    respond("200 OK", [])
    return [json.dumps(orders).encode()]
def shop():
    for _ in range(3000):
        urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/orders").read()
    server.shutdown()
database = sqlite3.connect(":memory:")
database.execute("create table orders (id, price)")
database.executemany("insert into orders values (?, ?)", [(i, i * 37 % 101 / 7) for i in range(300)])
server = web.make_server("127.0.0.1", 0, list_orders)
threading.Thread(target=shop).start()
server.serve_forever()
"""


def main(tscript: pathlib.Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        (folder / "orders.py").write_text(PROGRAM)
        subprocess.run([tscript, "profile", "-o", "flame.html", "-c", "python3 orders.py"], cwd=folder,
                       env={"PATH": "/usr/bin:/bin"}, stderr=subprocess.DEVNULL, check=True, timeout=120)
        subprocess.run(["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                        "--disable-background-networking", "--disable-component-update", "--hide-scrollbars",
                        *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={folder / 'chromium'}",
                        "--window-size=1000,640", f"--screenshot={DOCS / 'flame-graph.png'}", (folder / "flame.html").as_uri()],
                       stderr=subprocess.DEVNULL, check=True, timeout=120)


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1] if sys.argv[1:] else DOCS.parent / "build/tscript").resolve())
