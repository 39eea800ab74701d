"""Pictures of patients who come more than once."""

from datasets import Dataset, Image

from tests.support.samples import SIZE, photos, write_csv


def visits(count, column="who"):
    """Three pictures of each patient."""
    pictures = [Image().encode_example(pixels) for pixels in photos(count)]
    cells = {"image": pictures, "label": ["a", "b"] * (count // 2), column: [row // 3 for row in range(count)]}
    return Dataset.from_dict(cells).cast_column("image", Image())


def pacs_export(root, burned_in=False):
    """Eight patients with a loop of three frames each, and labels.csv. A frame's last pixel tells its patient."""
    from pydicom import Dataset as Scan
    from pydicom import uid

    for number in range(8):
        frames, scan = photos(3, SIZE, number)[..., 0].copy(), Scan()
        frames[:, -1, -1] = number
        scan.set_pixel_data(frames, "MONOCHROME2", 8)
        scan.SOPClassUID, scan.SeriesInstanceUID = uid.UltrasoundMultiFrameImageStorage, f"1.2.826.{number}"
        scan.PatientID, scan.PatientName = f"MRN{number}", f"DOE^{'ABCDEFGH'[number]}"
        scan.BurnedInAnnotation = "YES" if burned_in else "NO"
        (folder := root / f"DOE_MRN{number}/study/series").mkdir(parents=True)
        scan.save_as(folder / "IM0001", enforce_file_format=True)
    write_csv(root / "labels.csv", [["PatientID", "label"], *([f"MRN{n}", ("ill", "well")[n % 2]] for n in range(8))])
    return root
