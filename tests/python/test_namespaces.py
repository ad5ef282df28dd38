"""One contract for both namespaces, and the directory namespace beside pylance's."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import lance.namespace
import lance_namespace as theirs
import pyarrow as pa
import pytest

import pennon
from pennon import namespace as ours

ODD_NAMES = ["a b", "a$b", "100%", "a%24b", "x#y?z=1&", "it's", "é雪", "a.b"]


def rows(*ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


def write(client, table_id, data, mode="create", library=pennon):
    return library.write_dataset(data, namespace_client=client, table_id=table_id, mode=mode)


def read(client, table_id, library=pennon):
    return library.dataset(namespace_client=client, table_id=table_id).to_table()


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def directory(root):
    return ours.connect("dir", {"root": root})


@pytest.fixture(params=["dir", "rest"])
def client(request, root, directory):
    if request.param == "dir":
        yield directory
        return
    with lance.namespace.RestAdapter(
        "dir", {"root": str(root)}, host="127.0.0.1", port=0
    ) as server:
        yield ours.connect("rest", {"uri": f"http://127.0.0.1:{server.port}"})


@pytest.mark.parametrize("table_id", [["t"], ["a", "b", "t"]])
def test_a_table_is_created_changed_listed_and_dropped(client, table_id, root):
    client.create_namespace(["a"])
    client.create_namespace(["a", "b"])
    write(client, table_id, rows(1))
    write(client, table_id, rows(2), "append")
    assert read(client, table_id) == rows(1, 2)
    assert write(client, table_id, rows(3), "overwrite").version == 3
    assert lance.dataset(client.describe_table(table_id).location).to_table() == rows(3)
    assert client.list_tables(table_id[:-1]).tables == ["t"]
    assert client.list_tables(["a"]).tables == []
    client.table_exists(table_id)
    with pytest.raises(ours.TableAlreadyExistsError):
        write(client, table_id, rows(4))
    client.drop_table(table_id)
    assert [path.name for path in root.iterdir()] == ["__manifest"]
    for call in client.table_exists, client.describe_table, client.drop_table:
        with pytest.raises(ours.TableNotFoundError):
            call(table_id)


def test_namespaces_nest_and_keep_their_properties(client):
    client.create_namespace(theirs.CreateNamespaceRequest(id=["a"], properties={"k": "v"}))
    for name in "cb":
        client.create_namespace(ours.CreateNamespaceRequest(id=["a", name]))
    assert client.describe_namespace(["a"]).properties == {"k": "v"}
    assert client.list_namespaces().namespaces == ["a"]
    first = client.list_namespaces(ours.ListNamespacesRequest(id=["a"], limit=1))
    rest = client.list_namespaces(ours.ListNamespacesRequest(["a"], first.page_token))
    assert (first.namespaces, rest.namespaces, rest.page_token) == (["b"], ["c"], None)
    with pytest.raises(ours.NamespaceAlreadyExistsError):
        client.create_namespace(["a"])
    with pytest.raises(ours.NamespaceNotEmptyError):
        client.drop_namespace(["a"])
    client.drop_namespace(["a", "b"])
    for call in client.namespace_exists, client.drop_namespace:
        with pytest.raises(ours.NamespaceNotFoundError):
            call(["a", "b"])
    with pytest.raises(ours.NamespaceNotFoundError):
        write(client, ["a", "b", "t"], rows(1))


def test_an_absent_table_is_made_by_overwrite_but_not_by_append(client):
    with pytest.raises(theirs.TableNotFoundError):
        write(client, ["t"], rows(1), "append")
    assert client.list_tables().tables == []
    assert write(client, ["t"], rows(1), "overwrite").version == 1


@pytest.mark.parametrize("table_id", [["t"], ["a", "t"]])
def test_a_create_that_failed_halfway_can_be_tried_again(client, table_id):
    def failing():
        yield from rows(1).to_batches()
        raise ZeroDivisionError

    client.create_namespace(["a"])
    with pytest.raises(ZeroDivisionError):
        write(client, table_id, failing())
    client.table_exists(table_id)
    write(client, table_id, rows(2))
    assert read(client, table_id) == rows(2)


def test_of_racing_creates_exactly_one_wins_each_name(client):
    def create(n):
        try:
            return write(client, ["a", f"t{n % 3}"], rows(n)).to_table()
        except pennon.errors.AlreadyExistsError:
            return None

    client.create_namespace(["a"])
    with ThreadPoolExecutor(6) as pool:
        won = [table for table in pool.map(create, range(6)) if table]
    assert client.list_tables(["a"]).tables == ["t0", "t1", "t2"]
    assert [read(client, ["a", f"t{table['id'][0].as_py() % 3}"]) for table in won] == won
    assert len(won) == 3


def test_odd_names_are_kept_apart(client):
    client.create_namespace(["n$"])
    for n, name in enumerate(ODD_NAMES):
        write(client, ["n$", name], rows(n))
    assert client.list_tables(["n$"]).tables == sorted(ODD_NAMES)
    for n, name in enumerate(ODD_NAMES):
        assert read(client, ["n$", name]) == rows(n)


@pytest.mark.parametrize("name", ["..", ".", "", "../x", "a/b", "a\\b", "a\nb"])
def test_no_name_can_leave_the_root(client, name, tmp_path):
    for call in client.declare_table, client.drop_table, client.create_namespace:
        with pytest.raises(ours.InvalidInputError, match="cannot name"):
            call([name])
    assert not list(tmp_path.rglob("*.lance*"))


def test_what_a_client_cannot_honour_is_refused(client):
    with pytest.raises(TypeError, match="not a dict"):
        client.drop_table({"id": ["parcels"]})
    with pytest.raises(ours.UnsupportedOperationError, match="location"):
        client.declare_table(theirs.DeclareTableRequest(id=["t"], location="elsewhere"))
    with pytest.raises(TypeError, match="list of names"):
        write(client, "t", rows(1))


def test_clients_and_their_errors_pickle(client):
    write(client, ["t"], rows(1))
    with pytest.raises(theirs.TableNotFoundError) as raised:
        read(client, ["u"])
    assert read(pickle.loads(pickle.dumps(client)), ["t"]) == rows(1)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), ours.TableNotFoundError)


@pytest.mark.parametrize("first", [0, 1])
def test_both_libraries_take_turns_in_one_directory(first, root, directory):
    sides = [(pennon, directory), (lance, theirs.connect("dir", {"root": str(root)}))]
    made = []
    for n, name in enumerate(["plain", *ODD_NAMES]):
        library, client = sides[(first + n) % 2]
        client.create_namespace(theirs.CreateNamespaceRequest(id=[name], properties={"n": str(n)}))
        for table_id in [name, name], [f"t{n}"]:
            write(client, table_id, rows(n), library=library)
            made.append((table_id, n))
    for library, client in sides:
        assert sorted(
            client.list_namespaces(theirs.ListNamespacesRequest(id=[])).namespaces
        ) == sorted(["plain", *ODD_NAMES])
        assert client.describe_namespace(
            theirs.DescribeNamespaceRequest(id=["a$b"])
        ).properties == {"n": "2"}
        for table_id, n in made:
            assert read(client, table_id, library) == rows(n)
    for n, (_, client) in enumerate(sides):
        client.drop_table(theirs.DropTableRequest(id=[f"t{n}"]))
        assert f"t{n}" not in sides[1 - n][1].list_tables(theirs.ListTablesRequest(id=[])).tables


def test_both_libraries_declare_at_once_and_no_row_is_lost(root, directory):
    clients = [directory, theirs.connect("dir", {"root": str(root)})]
    directory.create_namespace(["a"])
    names = [f"t{n:02}" for n in range(12)]

    def declare(n):
        clients[n % 2].declare_table(theirs.DeclareTableRequest(id=["a", names[n]]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(declare, range(12)))
    assert directory.list_tables(["a"]).tables == names


def test_a_plain_folder_is_a_table_unless_it_is_deregistered(root, directory):
    pennon.write_dataset(rows(1), root / "t.lance")
    assert directory.list_tables().tables == ["t"] and read(directory, ["t"]) == rows(1)
    assert (
        ours.connect("dir", {"root": root, "dir_listing_enabled": False}).list_tables().tables == []
    )
    (root / "t.lance/.lance-deregistered").touch()
    assert directory.list_tables().tables == []
    with pytest.raises(ours.TableAlreadyExistsError):
        write(directory, ["t"], rows(2))


@pytest.mark.parametrize(
    "location", ["../outside", "{outside}", "file://{outside}", "", "__manifest"]
)
def test_a_catalog_row_cannot_lead_outside_the_root(location, root, directory, tmp_path):
    outside = pennon.write_dataset(rows(1), tmp_path / "outside")
    directory.declare_table(["t"])
    lance.dataset(root / "__manifest").update(
        {"location": repr(location.format(outside=outside.uri))}
    )
    for call in directory.describe_table, directory.drop_table:
        with pytest.raises(ours.InternalError, match="below the root"):
            call(["t"])
    assert pennon.dataset(outside.uri).to_table() == rows(1)


def test_unknown_features_and_properties_are_refused_by_name(root, directory):
    directory.create_namespace(["a"])
    flags = {"lance.namespace.manifest.writer_feature_flags": "2"}
    lance.dataset(root / "__manifest").update_metadata(flags)
    assert directory.list_namespaces().namespaces == ["a"]
    with pytest.raises(ours.UnsupportedOperationError, match="writer_feature_flags"):
        directory.create_namespace(["b"])
    with pytest.raises(ours.UnsupportedOperationError, match="managed versioning"):
        ours.connect("dir", {"root": root, "table_version_tracking_enabled": "true"})
    with pytest.raises(ours.InvalidInputError, match="rooot"):
        ours.connect("dir", {"root": root, "rooot": "x"})


def test_any_object_with_the_interface_is_a_client(root, tmp_path):
    class Elsewhere(theirs.LanceNamespace):
        def namespace_id(self):
            return "elsewhere"

        def describe_table(self, request):
            assert isinstance(request, theirs.DescribeTableRequest)
            if request.id == ["broken"]:
                raise ZeroDivisionError
            return SimpleNamespace(location=str(tmp_path / "chosen"))

        def declare_table(self, request):
            return theirs.DeclareTableResponse(location=str(tmp_path / "chosen"))

    write(Elsewhere(), ["t"], rows(1))
    assert read(Elsewhere(), ["t"]) == pennon.dataset(tmp_path / "chosen").to_table() == rows(1)
    with pytest.raises(ZeroDivisionError):
        read(Elsewhere(), ["broken"])
    client = theirs.connect("dir", {"root": str(root)})
    write(client, ["t"], rows(2), "overwrite")
    assert read(client, ["t"]) == rows(2)


def test_pennons_own_clients_need_no_pylance(root):
    program = f"""
import sys, pennon
sys.modules.update(lance=None, lance_namespace=None)
client = pennon.namespace.connect("dir", dict(root={str(root)!r}))
named = dict(namespace_client=client, table_id=["t"])
pennon.write_dataset(dict(id=[1, 2]), **named)
print(pennon.dataset(**named).count_rows())
"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"2"


def test_empty_folders_are_not_a_table(root, directory):
    for folder in "data", "_versions", "_indices/old":
        (root / "t.lance" / folder).mkdir(parents=True)
    assert directory.list_tables().tables == []
    write(directory, ["t"], rows(1))
    assert directory.list_tables().tables == ["t"]
