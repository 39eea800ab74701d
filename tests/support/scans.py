"""Pictures as scanners save them."""

import numpy as np

RAMP = np.linspace(0, 1, 32 * 32).reshape(32, 32)
CT = np.rint(128 + RAMP * (2191 - 128)).astype(np.uint16)


def between(values, low, high):
    return np.rint(np.clip((values.astype(float) - low) / (high - low), 0, 1) * 255)


def near(found, expected):
    return np.abs(found - expected).max() <= 1


def write_dicom(path, pixels=CT, look="MONOCHROME2", preamble=None, **tags):
    from pydicom import Dataset, uid

    scan = Dataset()
    scan.SOPClassUID, scan.PatientName, scan.PatientID = uid.CTImageStorage, "Hollis^Ada", "MRN-4471"
    scan.set_pixel_data(pixels, look, 8 * pixels.itemsize)
    scan.update(tags)
    scan.preamble = preamble
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)
    return path


def pacs_export(root, people=4, slices=2, **tags):
    """patient/study/series/IM0001, as a PACS writes it. Person i is MRN0000i, and has two series."""
    for person in range(people):
        for series in range(2):
            for number in range(slices):
                usual = {
                    "PatientID": f"MRN{person:05}",
                    "PatientName": f"Hollis^{'ABCDEFGHIJKL'[person % 12]}{person}",
                    "AccessionNumber": f"A{70 + person}",
                    "SeriesInstanceUID": f"1.2.{person}.{series + 1}",
                    "InstitutionName": "North" if person else "South",
                }
                place = f"DOE_MRN{person:05}/A{70 + person}/SE{series}/IM{number:04}"
                write_dicom(root / place, CT + 100 * person + number, **(usual | tags))
    return root
