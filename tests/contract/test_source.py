import pytest
from tests.contract import aws

from tidewheel.state.buckets import BucketSource


def revisions(source):
    return {path: revision for path, (revision, _) in source.list().items()}


@pytest.mark.parametrize("versioned", [True, False])
def test_the_folder_is_listed_and_read_as_it_now_stands(clients, versioned):
    bucket, s3 = aws.new_bucket(clients, versioned), clients["s3"]
    files = {"día 1+a=b.py": b"new", "sql/q.sql": b"select 1", "pkg/__init__.py": b""}
    earlier = {"dags/día 1+a=b.py": b"old", "dags/gone.py": b"x", "dags-old/other.py": b"x"}
    markers = dict.fromkeys(["dags/", "dags/sql/", "dags/pkg_$folder$"], b"")
    for key, data in [*earlier.items(), *markers.items(), *((f"dags/{path}", data) for path, data in files.items())]:
        s3.put_object(Bucket=bucket, Key=key, Body=data)
    s3.delete_object(Bucket=bucket, Key="dags/gone.py")

    source = BucketSource(clients, bucket, "dags/")
    assert {path: size for path, (_, size) in source.list().items()} == {path: len(files[path]) for path in files}
    assert source.read(revisions(source)) == files


@pytest.mark.parametrize(("versioned", "found"), [(True, {"a.py": b"1", "b.py": b"1"}), (False, {})])
def test_a_read_never_gives_later_bytes_than_the_listing_saw(clients, versioned, found):
    bucket, s3 = aws.new_bucket(clients, versioned), clients["s3"]
    source = BucketSource(clients, bucket)
    for key in ("a.py", "b.py"):
        s3.put_object(Bucket=bucket, Key=key, Body=b"1")
    listed = revisions(source)
    s3.put_object(Bucket=bucket, Key="a.py", Body=b"2")
    s3.delete_object(Bucket=bucket, Key="b.py")
    assert source.read(listed) == found
    assert revisions(source)["a.py"] != listed["a.py"]


def test_a_listing_goes_past_its_first_page(ministack):
    bucket = aws.new_bucket(ministack, versioned=True)
    files = {f"{number}.py": b"%d" % number for number in range(1005)}
    for key, data in files.items():
        ministack["s3"].put_object(Bucket=bucket, Key=key, Body=data)
    assert BucketSource(ministack, bucket).list().keys() == files.keys()
