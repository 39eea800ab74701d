"""Pictures as scanners save them."""

import numpy as np

RAMP = np.linspace(0, 1, 32 * 32).reshape(32, 32)
CT = np.rint(128 + RAMP * (2191 - 128)).astype(np.uint16)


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
