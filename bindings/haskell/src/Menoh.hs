{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE TypeFamilies #-}
{-# LANGUAGE UndecidableInstances #-}

-- | Runs ONNX models through Menoh's interface.
--
-- > modelData <- makeModelDataFromONNX "digits.onnx"
-- > table <- makeVariableProfileTable [("image", DTypeFloat, [1, 1, 8, 8])] ["logits"] modelData
-- > model <- makeModel table modelData "mkldnn"
-- > writeBufferFromVector model "image" pixels
-- > run model
-- > logits <- readBufferToVector model "logits"
--
-- The garbage collector frees every handle. One thread at a time may use a model or change a
-- handle, and separate models may run at once.
module Menoh
  ( -- * Types
    Dims
  , DType (..)
  , HasDType (..)
  , dtypeSize
  , Error (..)

    -- * Model data
  , ModelData (..)
  , makeModelDataFromONNX
  , makeModelDataFromONNXFile
  , makeModelDataFromONNXByteString
  , optimizeModelData

    -- ** Node by node
  , makeModelData
  , addParameterFromPtr
  , addNewNode
  , addInputNameToCurrentNode
  , addOutputNameToCurrentNode
  , AttributeType (..)
  , addAttribute

    -- * The variable profile table
  , VariableProfileTable (..)
  , AddOutput (..)
  , makeVariableProfileTable
  , vptGetDType
  , vptGetDims

    -- ** Step by step
  , VariableProfileTableBuilder (..)
  , makeVariableProfileTableBuilder
  , addInputProfileDims
  , addInputProfileDims2
  , addInputProfileDims4
  , addOutputName
  , addOutputProfile
  , buildVariableProfileTable

    -- * Models
  , Model (..)
  , makeModel
  , makeModelWithConfig
  , makeModelWithBuffers
  , run
  , getDType
  , getDims

    -- ** Step by step
  , ModelBuilder (..)
  , makeModelBuilder
  , attachExternalBuffer
  , buildModel
  , buildModelWithConfig

    -- * Buffers
  , ToBuffer (..)
  , FromBuffer (..)
  , writeBuffer
  , readBuffer
  , writeBufferFromVector
  , writeBufferFromStorableVector
  , readBufferToVector
  , readBufferToStorableVector
  , withBuffer
  , unsafeGetBuffer

    -- * Versions
  , version
  , bindingVersion
  ) where

import Control.Exception (mask_)
import Control.Monad (forM_)
import Control.Monad.IO.Class (MonadIO (..))
import Control.Monad.Trans.Control (MonadBaseControl, liftBaseOp)
import Data.Aeson (ToJSON, encode)
import Data.ByteString (ByteString, useAsCString)
import Data.ByteString.Lazy (toStrict)
import Data.ByteString.Unsafe (unsafeUseAsCStringLen)
import qualified Data.Vector.Generic as Generic
import qualified Data.Vector.Storable as Storable
import Data.Vector.Storable.Mutable (IOVector, unsafeToForeignPtr0)
import Data.Version (Version, makeVersion)
import Foreign
import Foreign.C (CFloat (..), CString)
import qualified Foreign.Concurrent as Concurrent
import System.Mem (performMajorGC)

import Menoh.Base
import Menoh.Buffer
import Menoh.Call
import qualified Paths_menoh

-- | A graph and its parameters.
newtype ModelData = ModelData (ForeignPtr MenohModelData)

-- | Collects the inputs and outputs for a 'VariableProfileTable'.
newtype VariableProfileTableBuilder
  = VariableProfileTableBuilder (ForeignPtr MenohVariableProfileTableBuilder)

-- | The type and dims of every variable, for given inputs.
newtype VariableProfileTable = VariableProfileTable (ForeignPtr MenohVariableProfileTable)

-- | Collects the external buffers for a 'Model'.
newtype ModelBuilder = ModelBuilder (ForeignPtr MenohModelBuilder)

-- | A compiled graph, with one buffer for each input and output.
newtype Model = Model (ForeignPtr MenohModel)

-- | Most C functions start with a handle and a name.
named :: MonadIO m => ForeignPtr a -> String -> (Ptr a -> CString -> IO b) -> m b
named handle name use = liftIO $ withForeignPtr handle $ withName name . use

fromDType :: DType -> MenohDType
fromDType = fromIntegral . fromEnum

fetchDType :: (Ptr MenohDType -> IO MenohErrorCode) -> IO DType
fetchDType = fmap (toEnum . fromIntegral) . fetch

fetchDims :: (Ptr Int32 -> Ptr (Ptr Int32) -> IO MenohErrorCode) -> IO Dims
fetchDims function = alloca $ \rank -> do
  dims <- fetch (function rank)
  count <- peek rank
  map fromIntegral <$> peekArray (fromIntegral count) dims

-- | The collector sees only a pointer where there may be gigabytes of weights, so on its own it
-- would let dead models pile up. This comes before each large allocation.
releaseDeadHandles :: IO ()
releaseDeadHandles = performMajorGC

load :: (Ptr MenohModelDataHandle -> IO MenohErrorCode) -> IO ModelData
load function = releaseDeadHandles >> ModelData <$> own menoh_delete_model_data_funptr function

-- | Reads an ONNX file.
makeModelDataFromONNX :: MonadIO m => FilePath -> m ModelData
makeModelDataFromONNX path = liftIO $ withPath path $ load . menoh_make_model_data_from_onnx

-- | The name that later versions of Menoh's binding give 'makeModelDataFromONNX'.
makeModelDataFromONNXFile :: MonadIO m => FilePath -> m ModelData
makeModelDataFromONNXFile = makeModelDataFromONNX

-- | Reads the content of an ONNX file.
makeModelDataFromONNXByteString :: MonadIO m => ByteString -> m ModelData
makeModelDataFromONNXByteString bytes = liftIO $ unsafeUseAsCStringLen bytes $ \(start, size) ->
  load . menoh_make_model_data_from_onnx_data_on_memory (castPtr start) =<< toInt32 size

-- | Drops, in place, what the table's outputs do not need.
optimizeModelData :: MonadIO m => ModelData -> VariableProfileTable -> m ()
optimizeModelData (ModelData graph) (VariableProfileTable table) =
  liftIO $ withForeignPtr graph $ \g -> withForeignPtr table $ call . menoh_model_data_optimize g

-- | A graph with no nodes. Those that are added mean what they do in opset 9.
makeModelData :: MonadIO m => m ModelData
makeModelData = liftIO $ ModelData <$> own menoh_delete_model_data_funptr menoh_make_model_data

-- | The memory must stay valid until the last model has been built from this data.
addParameterFromPtr :: MonadIO m => ModelData -> String -> DType -> Dims -> Ptr a -> m ()
addParameterFromPtr (ModelData graph) name dtype dims values = named graph name $ \g n ->
  withInts dims $ \rank sizes ->
    call $ menoh_model_data_add_parameter g n (fromDType dtype) rank sizes values

-- | Adds a node with this operator, and makes it the current one.
addNewNode :: MonadIO m => ModelData -> String -> m ()
addNewNode (ModelData graph) opType = named graph opType $ \g ->
  call . menoh_model_data_add_new_node g

addInputNameToCurrentNode, addOutputNameToCurrentNode :: MonadIO m => ModelData -> String -> m ()
addInputNameToCurrentNode (ModelData graph) name = named graph name $ \g ->
  call . menoh_model_data_add_input_name_to_current_node g
addOutputNameToCurrentNode (ModelData graph) name = named graph name $ \g ->
  call . menoh_model_data_add_output_name_to_current_node g

-- | The values that an attribute can have.
class AttributeType value where
  basicAddAttribute :: MenohModelDataHandle -> CString -> value -> IO ()

instance AttributeType Int where
  basicAddAttribute g n value =
    call . menoh_model_data_add_attribute_int_to_current_node g n =<< toInt32 value

instance AttributeType Float where
  basicAddAttribute g n = call . menoh_model_data_add_attribute_float_to_current_node g n . CFloat

instance AttributeType [Int] where
  basicAddAttribute g n values = withInts values $ \count ->
    call . menoh_model_data_add_attribute_ints_to_current_node g n count

instance AttributeType [Float] where
  basicAddAttribute g n values = withArrayLen (map CFloat values) $ \count ->
    call . menoh_model_data_add_attribute_floats_to_current_node g n (fromIntegral count)

-- | Gives the current node an attribute.
addAttribute :: (AttributeType value, MonadIO m) => ModelData -> String -> value -> m ()
addAttribute (ModelData graph) name value = named graph name $ \g n -> basicAddAttribute g n value

-- | An output is a name, or a name and a 'DType' as for 'addOutputProfile'.
class AddOutput a where
  addOutput :: MonadIO m => VariableProfileTableBuilder -> a -> m ()

instance {-# INCOHERENT #-} AddOutput String where
  addOutput = addOutputName

-- | Where nothing fixes the type, as in an empty list, it is a pair.
instance {-# INCOHERENT #-} (a ~ (String, DType)) => AddOutput a where
  addOutput = uncurry . addOutputProfile

-- | Takes the inputs, whose dims replace those in the file, and the outputs, which may be any
-- variables of the graph.
makeVariableProfileTable ::
  (AddOutput a, MonadIO m) => [(String, DType, Dims)] -> [a] -> ModelData -> m VariableProfileTable
makeVariableProfileTable inputs outputs graph = do
  builder <- makeVariableProfileTableBuilder
  forM_ inputs $ \(name, dtype, dims) -> addInputProfileDims builder name dtype dims
  forM_ outputs $ addOutput builder
  buildVariableProfileTable builder graph

vptGetDType :: MonadIO m => VariableProfileTable -> String -> m DType
vptGetDType (VariableProfileTable table) name = named table name $ \t ->
  fetchDType . menoh_variable_profile_table_get_dtype t

vptGetDims :: MonadIO m => VariableProfileTable -> String -> m Dims
vptGetDims (VariableProfileTable table) name = named table name $ \t ->
  fetchDims . menoh_variable_profile_table_get_dims t

makeVariableProfileTableBuilder :: MonadIO m => m VariableProfileTableBuilder
makeVariableProfileTableBuilder = liftIO $ VariableProfileTableBuilder <$>
  own menoh_delete_variable_profile_table_builder_funptr menoh_make_variable_profile_table_builder

-- | Adds an input of any rank.
addInputProfileDims :: MonadIO m => VariableProfileTableBuilder -> String -> DType -> Dims -> m ()
addInputProfileDims (VariableProfileTableBuilder builder) name dtype dims =
  named builder name $ \b n -> withInts dims $ \rank ->
    call . menoh_variable_profile_table_builder_add_input_profile b n (fromDType dtype) rank

-- | Adds an input of (batch, features).
addInputProfileDims2 ::
  MonadIO m => VariableProfileTableBuilder -> String -> DType -> (Int, Int) -> m ()
addInputProfileDims2 builder name dtype (n, k) = addInputProfileDims builder name dtype [n, k]

-- | Adds an input of (batch, channels, height, width).
addInputProfileDims4 ::
  MonadIO m => VariableProfileTableBuilder -> String -> DType -> (Int, Int, Int, Int) -> m ()
addInputProfileDims4 builder name dtype (n, c, h, w) =
  addInputProfileDims builder name dtype [n, c, h, w]

addOutputName :: MonadIO m => VariableProfileTableBuilder -> String -> m ()
addOutputName (VariableProfileTableBuilder builder) name = named builder name $ \b ->
  call . menoh_variable_profile_table_builder_add_output_name b

-- | The graph decides an output's type, so the 'DType' has no effect.
addOutputProfile :: MonadIO m => VariableProfileTableBuilder -> String -> DType -> m ()
addOutputProfile builder name _ = addOutputName builder name

buildVariableProfileTable ::
  MonadIO m => VariableProfileTableBuilder -> ModelData -> m VariableProfileTable
buildVariableProfileTable (VariableProfileTableBuilder builder) (ModelData graph) =
  liftIO $ withForeignPtr builder $ \b -> withForeignPtr graph $
    fmap VariableProfileTable
      . own menoh_delete_variable_profile_table_funptr
      . menoh_build_variable_profile_table b

-- | Takes the name of a back end, such as @"mkldnn"@. The model allocates its buffers.
makeModel :: MonadIO m => VariableProfileTable -> ModelData -> String -> m Model
makeModel table graph backend = do
  builder <- makeModelBuilder table
  buildModel builder graph backend

-- | 'makeModel' with a JSON object that configures the back end.
makeModelWithConfig ::
  (MonadIO m, ToJSON a) => VariableProfileTable -> ModelData -> String -> a -> m Model
makeModelWithConfig table graph backend config = do
  builder <- makeModelBuilder table
  buildModelWithConfig builder graph backend config

-- | 'makeModel' with vectors that serve in place as the buffers of these variables. Their types and
-- lengths are checked, and the model keeps them alive.
makeModelWithBuffers ::
  (MonadIO m, HasDType a) =>
  VariableProfileTable -> ModelData -> String -> [(String, IOVector a)] -> m Model
makeModelWithBuffers table graph backend vectors = liftIO $ do
  builder <- makeModelBuilder table
  buffers <- mapM (uncurry $ attach builder) vectors
  build builder graph backend mempty $ \function -> mask_ $ do
    handle <- fetch function
    Concurrent.newForeignPtr handle $ menoh_delete_model handle >> mapM_ touchForeignPtr buffers
  where
    attach builder name vector = do
      let (buffer, count) = unsafeToForeignPtr0 vector
      dims <- vptGetDims table name
      dtype <- vptGetDType table name
      about name $ checkVector buffer count dtype dims
      buffer <$ withForeignPtr buffer (attachExternalBuffer builder name)

makeModelBuilder :: MonadIO m => VariableProfileTable -> m ModelBuilder
makeModelBuilder (VariableProfileTable table) = liftIO $ withForeignPtr table $
  fmap ModelBuilder . own menoh_delete_model_builder_funptr . menoh_make_model_builder

-- | Models will use this memory in place, so it must outlive them. 'makeModelWithBuffers' sees to
-- that for you.
attachExternalBuffer :: MonadIO m => ModelBuilder -> String -> Ptr a -> m ()
attachExternalBuffer (ModelBuilder builder) name buffer = named builder name $ \b n ->
  call $ menoh_model_builder_attach_external_buffer b n buffer

buildModel :: MonadIO m => ModelBuilder -> ModelData -> String -> m Model
buildModel builder graph backend =
  liftIO $ build builder graph backend mempty $ own menoh_delete_model_funptr

buildModelWithConfig :: (MonadIO m, ToJSON a) => ModelBuilder -> ModelData -> String -> a -> m Model
buildModelWithConfig builder graph backend config =
  liftIO $ build builder graph backend (toStrict $ encode config) $ own menoh_delete_model_funptr

build ::
  ModelBuilder -> ModelData -> String -> ByteString ->
  ((Ptr MenohModelHandle -> IO MenohErrorCode) -> IO (ForeignPtr MenohModel)) -> IO Model
build (ModelBuilder builder) (ModelData graph) backend config takeOwnership = do
  releaseDeadHandles
  named builder backend $ \b n -> withForeignPtr graph $ \g -> useAsCString config $
    fmap Model . takeOwnership . menoh_build_model b g n

-- | Computes the output buffers from the input buffers.
run :: MonadIO m => Model -> m ()
run (Model model) = liftIO $ withForeignPtr model $ call . menoh_model_run

getDType :: MonadIO m => Model -> String -> m DType
getDType (Model model) name = named model name $ \m -> fetchDType . menoh_model_get_variable_dtype m

getDims :: MonadIO m => Model -> String -> m Dims
getDims (Model model) name = named model name $ \m -> fetchDims . menoh_model_get_variable_dims m

-- | The address of a variable's buffer. It dangles once the model is collected.
unsafeGetBuffer :: MonadIO m => Model -> String -> m (Ptr a)
unsafeGetBuffer (Model model) name = named model name $ \m ->
  fetch . menoh_model_get_variable_buffer_handle m

-- | The address of a variable's buffer, which is valid until the action ends.
withBuffer :: (MonadIO m, MonadBaseControl IO m) => Model -> String -> (Ptr a -> m r) -> m r
withBuffer model@(Model handle) name use =
  liftBaseOp (withForeignPtr handle) $ \_ -> use =<< unsafeGetBuffer model name

withVariable :: MonadIO m => Model -> String -> (DType -> Dims -> Ptr () -> IO a) -> m a
withVariable model name use = liftIO $ do
  dtype <- getDType model name
  dims <- getDims model name
  withBuffer model name $ about name . use dtype dims

writeBuffer :: (ToBuffer a, MonadIO m) => Model -> String -> a -> m ()
writeBuffer model name value = withVariable model name $ \dtype dims buffer ->
  basicWriteBuffer dtype dims buffer value

readBuffer :: (FromBuffer a, MonadIO m) => Model -> String -> m a
readBuffer model name = withVariable model name basicReadBuffer

-- | Fills a buffer, in row-major order, from any kind of vector.
writeBufferFromVector ::
  (Generic.Vector v a, HasDType a, MonadIO m) => Model -> String -> v a -> m ()
writeBufferFromVector model name = writeBufferFromStorableVector model name . Generic.convert
{-# INLINABLE writeBufferFromVector #-}

writeBufferFromStorableVector ::
  (HasDType a, MonadIO m) => Model -> String -> Storable.Vector a -> m ()
writeBufferFromStorableVector = writeBuffer

-- | Copies a buffer into any kind of vector.
readBufferToVector :: (Generic.Vector v a, HasDType a, MonadIO m) => Model -> String -> m (v a)
readBufferToVector model name = Generic.convert <$> readBufferToStorableVector model name
{-# INLINABLE readBufferToVector #-}

readBufferToStorableVector :: (HasDType a, MonadIO m) => Model -> String -> m (Storable.Vector a)
readBufferToStorableVector = readBuffer

-- | The version of Menoh's interface that this package was compiled against.
version :: Version
version = makeVersion [menoh_major_version, menoh_minor_version, menoh_patch_version]

-- | The version of this package.
bindingVersion :: Version
bindingVersion = Paths_menoh.version
